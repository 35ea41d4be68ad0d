#!/usr/bin/env python
from config.command_line.main import main

if __name__ == "__main__":
    main()
