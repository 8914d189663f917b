from qitos.cli.main import main

main()
