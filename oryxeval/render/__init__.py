"""One verdict as text, Markdown, JSON, JUnit and HTML."""
