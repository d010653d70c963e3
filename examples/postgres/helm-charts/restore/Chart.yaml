apiVersion: v2
name: restore
description: Replaces the content of a Database with a dump
version: 1.0.0
