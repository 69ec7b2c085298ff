"""The magics: they parse a line and call a public function."""
