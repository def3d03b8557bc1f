"""What a recipe is, and what it is given to work with."""
