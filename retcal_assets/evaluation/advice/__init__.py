"""A verdict in plain words, made from its checks' cause codes and figures."""
