apiVersion: v2
name: backup
description: One dump of a Database, on a volume of its own
version: 1.0.0
