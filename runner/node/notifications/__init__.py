"""Sending the notifications that the engine has stored."""
