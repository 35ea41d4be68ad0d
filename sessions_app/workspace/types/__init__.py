"""What goes into and comes out of a workspace. All of it is JSON, as it may cross to a LOCAL runner."""


class WorkspaceError(Exception):
    """A refusal or failure whose message says why, and what to do."""
