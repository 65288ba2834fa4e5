"""What a hospital can learn about its manifest before it joins a study."""
