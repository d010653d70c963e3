resources: [bases/notes.example.com_notes.yaml]
