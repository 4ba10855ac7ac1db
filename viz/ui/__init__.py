"""The page. This package is the only importer of gradio."""
