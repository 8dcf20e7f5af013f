"""What is particular to Cursor's hooks: their payloads, their answers and their files."""
