"""Made-up files and a loopback SFTP server, for trying tminus out."""
