apiVersion: v2
name: database
description: One PostgreSQL server with a generated password and a migrated schema
version: 1.0.0
