package body

// Unknown returns a field that may have any value.
func Unknown(path Path) *Field { return &Field{path: path, doubt: "is not known"} }
