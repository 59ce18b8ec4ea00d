"""Schemathesis against a real server: no request may get a 5xx, or an undocumented answer."""
