i: 5
big: 1000000
huge: 9007199254740993
one: 1.0
half: 0.5
s: text
empty: ""
"null": null
t: true
list: [1, a, null, {k: v}, [2]]
words: [pear, apple, fig]
map: {b: 2, a: {x: 1, z: null}, c: [1, 2]}
nothing: {}
booleans: [yes, off, y, N, "on"]
keys: {on: 1, 80: a}
numbers: [0755, 0o17, 0x1F, 1_000, 1e3, 089, 1:30, 2024-01-02]
dup: 1
dup: 2
base: &b {a: 1}
merged: {<<: *b, c: 2}
template: "{{ .Values.s | upper }}-{{ .Values.no }}"
