"""The one HTTP client and the policies that keep it polite and bounded."""
