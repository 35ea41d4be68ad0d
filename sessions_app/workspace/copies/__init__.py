"""Private copies of a git workspace.

A *start* is the workspace frozen at one moment (`starts`). A copy is a layer of its own on top of a start,
with a repository of its own (`lifecycle`). Its *work* is how it differs from that start (`work`), which git
merges with the workspace as that is by then (`three_way`), in one change that can be undone (`landing`).
"""
