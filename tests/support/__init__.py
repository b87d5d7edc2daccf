"""What tests share: servers, processes and object builders."""
