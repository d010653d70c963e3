# Laid over ../operator/config, this makes a project that ansible-operator can run.
namespace: notes-system
namePrefix: notes-
resources: [../crd, ../rbac, ../manager]
