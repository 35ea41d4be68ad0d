"""The tools that a worker runs itself, one to a module. Those that work on files are in `workspace/tools`."""
