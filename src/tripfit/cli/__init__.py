"""The command line: a file per command. Each imports the library only when it runs."""
