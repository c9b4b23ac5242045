"""What every command shares: it chooses machines, plans tasks and runs them."""
