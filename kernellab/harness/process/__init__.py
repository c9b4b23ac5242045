"""The worker processes in which labs' code runs, and how a lab reaches them."""
