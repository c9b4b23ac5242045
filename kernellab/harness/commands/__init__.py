"""Each command is a policy on top of the engine, and the record of what that found."""
