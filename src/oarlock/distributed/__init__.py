"""Jobs of several processes: their messages, and values that are spread over them."""
