"""`python -m evolab` is `evolab`."""

from evolab.cli.app import main

if __name__ == "__main__":
    main()
