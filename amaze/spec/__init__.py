"""The YAML compiler. A spec passes through `parse`, `checks`, `render` and `write`, in turn."""
