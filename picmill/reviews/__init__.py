"""Doubtful pictures, the page that shows them, and the user's decisions."""
