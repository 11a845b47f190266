"""What an evaluation is asked for."""
