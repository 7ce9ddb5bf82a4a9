"""Operations, each written once. The command line, the API and the web UI are thin over them."""
