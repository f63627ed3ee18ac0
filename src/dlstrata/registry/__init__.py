"""A client for image registries, which needs no engine. It uses Docker's logins and certificates."""
