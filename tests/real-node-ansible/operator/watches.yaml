- group: notes.example.com
  version: v1
  kind: Note
  role: note
  finalizer: {name: notes.example.com/archive, role: archive}
