"""The library's ways in. Each checks what it is asked for, runs the steps, and returns their result."""
