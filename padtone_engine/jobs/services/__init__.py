"""What each child process keeps between jobs. The client's process imports only `start`."""
