# How many pods serve.
replicaCount: 1

image:
  # The image, without its tag.
  repository: docker.io/nginxinc/nginx-unprivileged
  # The version of the image.
  tag: stable-alpine

# Replaces the image's own command.
command: []

# The port on which the container listens, and its Service too.
port: 8080

# Requests and limits for the container.
resources: {}
