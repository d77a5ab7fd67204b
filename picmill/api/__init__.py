"""The operations. Each command is one of them, and `picmill` offers them by the same names."""
