"""Finding the pictures that show one thing or moment."""
