"""Results for people to read: terminal tables, and one self-contained HTML page."""
