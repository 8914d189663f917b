"""QitOS inside other tools. Each module needs its tool, and nothing else imports it."""
