"""The methods of SameDiff, a module for each topic.

Training, files and diagnostics would double the time of `import samediff`, so the methods that
need them import them.
"""
