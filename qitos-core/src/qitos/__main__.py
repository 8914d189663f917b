from qitos.cli._main import main

main()
