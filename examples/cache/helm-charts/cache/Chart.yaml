apiVersion: v2
name: cache
description: One Valkey server with a generated password
version: 0.1.0
