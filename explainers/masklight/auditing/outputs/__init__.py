"""What a finished audit leaves for people and programs to read."""
