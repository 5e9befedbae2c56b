"""From files and tables to a checked log. A cell is read rightly or refused, never guessed."""
