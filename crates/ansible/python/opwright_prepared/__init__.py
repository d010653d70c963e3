"""The prepared process, from which runs and their modules are forked.

It has imported libraries, but nothing of Ansible, which reads its configuration as it is imported. It never reads what
a run is given, and nothing comes back to it from a run.
"""
