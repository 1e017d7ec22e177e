"""The modules that Paddle-style test files import, which `oarlock test` offers under their bare names."""
