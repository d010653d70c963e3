apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: notes.notes.example.com
spec:
  group: notes.example.com
  names: {kind: Note, listKind: NoteList, plural: notes, singular: note}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [text]
              properties:
                text: {type: string, description: What the server holds.}
                delaySeconds: {type: integer, description: How long each run waits before it begins.}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
