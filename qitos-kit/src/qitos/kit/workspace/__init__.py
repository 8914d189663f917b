"""What the file tools are made of: decoding, paging, editing, ignore rules and search."""
