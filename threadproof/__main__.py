from threadproof.cli import main

main()
