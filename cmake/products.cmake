# The plugin, the bridge and the command.
