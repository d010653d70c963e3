apiVersion: v2
name: common
description: What the charts of Database, Backup and Restore share
type: library
version: 1.0.0
